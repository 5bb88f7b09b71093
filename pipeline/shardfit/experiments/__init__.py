"""Work across finished runs: listing, comparing and blending them."""
