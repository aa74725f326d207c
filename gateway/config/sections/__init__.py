"""The sections of the model, and the kinds of value that their settings hold."""
