"""The last step of every run, however the others end."""
