"""``python -m dgl_egnn`` is the ``dgl-egnn`` command."""

from dgl_egnn.cli import main

if __name__ == "__main__":
    main()
