"""What a diff or a match tells a reader, and its forms as a page and as text."""
