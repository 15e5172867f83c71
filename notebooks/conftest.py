import os
import tempfile

# Under pytest, run.ipynb starts from an empty folder and leaves nothing in the checkout.
_out = tempfile.TemporaryDirectory()
os.environ["NLBANDIT_OUT"] = _out.name
