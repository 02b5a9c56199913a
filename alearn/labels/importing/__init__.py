"""Works out which chips an imported file covers, and stores their labels."""
