"""One file for each public function. `steps` holds what they are made of."""
