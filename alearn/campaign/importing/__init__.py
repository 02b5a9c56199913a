"""Works out which chips an imported file is about, and what it says of them."""
