"""Using a trained policy: loading it, playing episodes, scoring it and mixing teams."""
