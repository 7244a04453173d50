"""Publishing a model only once its tests pass, and taking a publication back."""
