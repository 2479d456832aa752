"""Commands on a pipeline that run no worker."""
