"""An open folder: its runs, tables and status, and new measures of them."""
