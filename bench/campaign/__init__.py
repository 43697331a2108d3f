"""Tasks times repeats times agents, on one model. docs/campaign.md is the manual."""
