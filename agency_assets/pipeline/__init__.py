"""How any stage is built, checked and stored. It knows no particular one."""
