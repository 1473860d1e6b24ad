"""From video files to frames and sound, in a process of their own."""
