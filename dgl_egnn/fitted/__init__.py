"""What a fit leaves behind: the model, and the evidence on it. Private."""
