"""What commands print, a module for each subject."""
