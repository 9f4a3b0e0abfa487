"""One self-contained HTML page about one sweep folder, or several side by side."""
