"""Tables of files and labels: reading them, checking them and splitting them."""
