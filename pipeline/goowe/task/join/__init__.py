"""Which label goes with which row, and the records that wait for their other half."""
