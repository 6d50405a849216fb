"""Class scores, in the forms that models give them."""
