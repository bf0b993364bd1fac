"""What a library checks as it runs, so that no input takes it outside its tensors."""
