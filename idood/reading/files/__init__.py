"""Table files. The content of each decides its format, whatever its name."""
