"""Tasks times repeats times agents, on one model. README.md here is the manual."""
