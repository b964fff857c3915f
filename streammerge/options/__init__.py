"""Every option, declared once for the library, the flags and job files."""
