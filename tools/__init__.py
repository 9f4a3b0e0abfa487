"""Commands that maintain the gallery and the generated pages of docs/."""
