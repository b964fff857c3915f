"""Running a job for as long as its inputs last, and through crashes."""
