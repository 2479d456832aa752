"""The Faust worker: agents, tables, transactions and recovery."""
