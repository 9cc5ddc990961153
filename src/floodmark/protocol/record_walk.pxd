cimport cython


@cython.final
cdef class RecordWalk:
    cdef const unsigned char[::1] data
    cdef Py_ssize_t position, limit, fields
    cdef readonly long long index, timestamp_delta, first_without_key
    cdef readonly long long smallest_timestamp_delta, largest_timestamp_delta

    cpdef check(self, long long count)

    cpdef long long find(self, long long count, long long timestamp_delta) except *

    @cython.locals(length=cython.longlong, end=Py_ssize_t, headers=cython.longlong)
    cdef int _record(self) except -1

    @cython.locals(length=cython.longlong)
    cdef long long _skip(self, Py_ssize_t end) except *

    @cython.locals(bits=cython.ulonglong, byte=cython.ulonglong, shift=int, magnitude=cython.longlong)
    cdef long long _varint(self, int width) except *
