"""Videos in a form that is read without parsing: parts, and the index of one run over them."""
