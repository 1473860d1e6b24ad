"""Users' layouts, each as one `Source` that lists a catalogue and annotations, and reads a video's frames."""
