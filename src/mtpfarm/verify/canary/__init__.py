"""Small generated models on which a wrong carrier shows over plain HTTP."""
