"""The Models page's slow work, all of it off the GUI thread. Nothing here lays anything out."""
