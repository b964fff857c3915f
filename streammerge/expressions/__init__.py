"""The expression language of join columns, and the plan files that hold them."""
