"""One confined run of one delegate."""
