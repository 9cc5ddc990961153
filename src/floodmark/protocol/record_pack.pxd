cimport cython


@cython.final
cdef class Cells:
    cdef const unsigned char[::1] bitmap, data
    cdef const long long[::1] starts

    cdef Py_ssize_t _length(self, Py_ssize_t row) except -2

    @cython.locals(length=cython.longlong)
    cdef Py_ssize_t _size(self, Py_ssize_t row) except -1

    @cython.locals(
        length=Py_ssize_t, position=Py_ssize_t, end=Py_ssize_t, taken=Py_ssize_t, index=Py_ssize_t,
        prime=cython.ulonglong, mask=cython.ulonglong, state=cython.ulonglong,
        word=cython.ulonglong, byte=cython.ulonglong,
    )
    cpdef Py_ssize_t murmur2(self, Py_ssize_t row) except -1


@cython.final
cdef class RecordPack:
    cdef Cells keys, values, header_names, header_values
    cdef const long long[::1] timestamps, header_starts
    cdef long long[::1] following
    cdef unsigned char[::1] out
    cdef readonly bytearray buffer
    cdef readonly long long size, count, base_timestamp, max_timestamp

    @cython.locals(heads="long long[::1]", row=Py_ssize_t, partition=Py_ssize_t, cells=Cells)
    cpdef list place(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t partitions)

    @cython.locals(length=cython.longlong, end=cython.longlong)
    cpdef Py_ssize_t fill(self, Py_ssize_t row, long long max_bytes) except -2

    @cython.locals(first=Py_ssize_t, stop=Py_ssize_t, header=Py_ssize_t, length=cython.longlong)
    cdef Py_ssize_t _record_length(self, Py_ssize_t row) except -1

    @cython.locals(first=Py_ssize_t, stop=Py_ssize_t, header=Py_ssize_t)
    cdef int _write_record(self, Py_ssize_t row, long long length) except -1

    @cython.locals(length=Py_ssize_t, start=Py_ssize_t)
    cdef int _write_cell(self, Cells cells, Py_ssize_t row) except -1

    @cython.locals(bits=cython.ulonglong)
    cdef int _write_varint(self, long long value) except -1


cdef unsigned long long _zigzag(long long value) noexcept


@cython.locals(bits=cython.ulonglong, size=int)
cdef int _varint_size(long long value) noexcept
