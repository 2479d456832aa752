"""`goowe demo`: a broker, a worker and a replay, watched from the terminal."""
