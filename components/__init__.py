"""The five steps. In each, `component.py` declares the step and `stage.py` leads its work."""
