"""The ways of speculating, one file each: which drafters they take, and what each engine needs for them."""
