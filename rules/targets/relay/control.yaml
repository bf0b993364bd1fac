ops:
