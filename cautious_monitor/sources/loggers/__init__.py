"""What model servers log: requests, responses and feedback, and the records that they make."""
