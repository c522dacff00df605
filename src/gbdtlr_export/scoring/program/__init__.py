"""A model, rearranged as the data that the kernels run on."""
