"""One parser a library, each giving a `TreeModel` or a `DenseModel`."""
