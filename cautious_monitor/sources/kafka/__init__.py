"""Reading topics, writing results and dead letters, and what messages mean."""
