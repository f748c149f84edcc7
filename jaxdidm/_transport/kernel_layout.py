def suits_shared_kernel(*a):
    raise NotImplementedError
