"""The Dask side: census, pilot, map and reduce, and the two jobs built from them."""
