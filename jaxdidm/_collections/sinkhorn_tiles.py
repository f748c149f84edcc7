SinkhornTiles = None
