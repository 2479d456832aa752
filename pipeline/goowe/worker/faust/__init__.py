"""The Faust app, and all that we replace in Faust."""
