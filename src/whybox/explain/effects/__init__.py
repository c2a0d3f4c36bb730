"""How features act, alone and together."""
