"""The one driver of TensorRT 5 to 11 and TensorRT-RTX. It runs in a worker, since parsers and plugins abort.

It runs in whichever Python has that TensorRT, and travels to old hosts with the recorder. So it is written for
Python 3.6 and NumPy 1.13, and imports nothing of uffmig. `client.py` starts a worker; `serving.py` lists the requests.
"""
