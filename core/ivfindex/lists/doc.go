// Package lists keeps vectors in inverted lists that take inserts while they are searched,
// after RTAMS-GANNS (Sun et al., CIKM 2024).
//
// A [Model] has a k-means centroid for each list. A vector's entry lies in the list of its nearest centroid, and
// holds its slot and a code of its residual, which is the vector less that centroid. A [Query] ranks the centroids,
// probes the best lists by their codes, and reranks the most promising entries on the vectors.
//
// Entries lie in groups of 32, groups lie in blocks, and a list is a chain of blocks from a pool. The one writer
// fills memory that no search can reach, and then stores a length or a link that makes it visible.
//
// This package decides what goes where. A [Backend] supplies the pool, and writes and scans in it.
// [Host] makes the back end for the CPU, and package cuda makes the one for a GPU.
package lists
