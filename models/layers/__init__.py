"""The layers that several networks share."""
