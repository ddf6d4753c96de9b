"""The numerical kernels against the libraries that they replace, on two threads each."""

import numpy as np
import scanpy as sc
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial import KDTree
from scipy.spatial.distance import squareform
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors, kneighbors_graph
from sklearn.utils.extmath import randomized_svd

from mpssc._kernels.neighbor_search import find_coordinate_neighbors
from mpssc._numerics.chunked import ChunkedMatrix
from mpssc._numerics.distances import compute_squared_distances
from mpssc._numerics.kmeans import fit_approximate_kmeans
from mpssc._numerics.linkage import compute_linkage
from mpssc._numerics.nearest import find_nearest_neighbors
from mpssc._numerics.parallel import map_threads, use_thread_pool
from mpssc._numerics.tsne import optimize_tsne
from mpssc._preprocessing.projection import LinearProjection, compute_randomized_svd
from mpssc._preprocessing.views import create_views
from mpssc.tl import cluster

from . import tissue
from .atlas import make_atlas
from .harness import print_table, run_benchmarks, time_call


def _compare_implementations(task, run_mpssc, compute_quality, **peers):
    """Time each implementation as the minimum of two runs, and score its result."""
    rows = []

    def run_on_threads():
        with use_thread_pool():
            return run_mpssc()

    for name, call in {"mpssc": run_on_threads, **peers}.items():
        results = []
        seconds = min(time_call(lambda call=call, results=results: results.append(call())) for _ in range(2))
        rows.append({"task": task, "program": name, "seconds": seconds, "quality": compute_quality(results[0])})
        rows[-1]["ratio to mpssc"] = seconds / rows[0]["seconds"]
    print_table(rows)


def _make_variance_scorer(values):
    total = (values * values).sum() / values.shape[0] - np.square(values.mean(axis=0)).sum()
    return lambda components: (values @ np.linalg.qr(components)[0]).var(axis=0).sum() / total


def benchmark_principal_components(_):
    """Quality is the fraction of the variance that 50 components explain."""
    cells = tissue.make_program_counts(5000, n_genes=12_000, seed=81)
    sc.pp.log1p(cells)
    logs = sparse.csr_array(cells.X)
    inputs = {
        "narrow": make_atlas(20_000, seed=81).obsm["X_pca"],
        "few cells, sparse": logs[:1000],
        "few cells, dense": logs[:200].toarray(),
        "2,000 genes, sparse": logs[:, :2000],
        "2,000 genes, dense": logs[:, :2000].toarray(),
        "12,000 genes, sparse": logs,
    }
    for name, values in inputs.items():
        solvers = ["auto", "covariance_eigh"] if values.shape[1] <= 2000 else ["auto"]
        solvers += ["arpack"] * (name.endswith("dense"))
        peers = {
            solver: lambda solver=solver, x=values: (
                PCA(min(50, min(x.shape) - 1), svd_solver=solver).fit(x).components_.T
            )
            for solver in solvers
        }
        _compare_implementations(
            name,
            lambda x=values: LinearProjection.fit(ChunkedMatrix(x)).components,
            _make_variance_scorer(values),
            **peers,
        )
    values = inputs["2,000 genes, dense"] - inputs["2,000 genes, dense"].mean(axis=0)
    _compare_implementations(
        "randomized SVD",
        lambda: compute_randomized_svd(np.array_split(values, 10), 50, np.random.default_rng(0))[0],
        _make_variance_scorer(values),
        randomized_svd=lambda: randomized_svd(values, 50, n_oversamples=14, n_iter=3, random_state=0)[2].T,
    )


def _search_faiss(index_type, targets, points, n_neighbors):
    import faiss

    index = faiss.index_factory(targets.shape[1], index_type)
    index.train(targets)
    index.add(targets)
    if index_type != "Flat":
        index.nprobe = 8
    return index.search(points, n_neighbors)[1]


def benchmark_neighbors(_):
    """Quality is the mean distance to the returned neighbors, so lower is better."""
    points = create_views(make_atlas(100_000, seed=82).obsm["X_pca"])[-1].compute_points()

    def make_distance_scorer(targets):
        return lambda indices: np.linalg.norm(points[:2000, None] - targets[indices[:2000, -14:]], axis=2).mean()

    anchors = points[-1000:]
    _compare_implementations(
        "8 of 1,000 anchors",
        lambda: find_nearest_neighbors(points, anchors, 8)[0],
        make_distance_scorer(anchors),
        faiss=lambda: _search_faiss("Flat", anchors, points, 8),
        sklearn=lambda: NearestNeighbors(n_neighbors=8, n_jobs=2).fit(anchors).kneighbors(points)[1],
        scipy=lambda: KDTree(anchors).query(points, 8, workers=2)[1],
    )
    cells = make_atlas(100_000, seed=82).obsm["X_pca"]
    _compare_implementations(
        "the graph, its anchors included",
        lambda: find_coordinate_neighbors(cells, np.random.default_rng(0)).indices,
        make_distance_scorer(points),
        faiss=lambda: _search_faiss("IVF316,Flat", points, points, 15),
    )


def benchmark_clustering(_):
    """Quality is the mean squared distance to a center, and the height of the tree."""
    points = make_atlas(20_000, seed=83).obsm["X_pca"]
    _compare_implementations(
        "1,000 anchors",
        lambda: fit_approximate_kmeans(points, 1000, np.random.default_rng(0)),
        lambda centers: find_nearest_neighbors(points, centers)[1].mean(),
        sklearn=lambda: MiniBatchKMeans(min(1000, len(points)), random_state=0).fit(points).cluster_centers_,
    )
    distances = [np.sqrt(compute_squared_distances(block)) for block in np.split(points, 20)]
    _compare_implementations(
        "20 trees of 1,000 cells",
        lambda: map_threads(lambda block: compute_linkage(block.copy()), distances),
        lambda trees: trees[0][-1, 2],
        scipy=lambda: [hierarchy.average(squareform(block, checks=False)) for block in distances],
    )


def benchmark_tsne(_):
    """Quality is the fraction of a cell's 14 nearest neighbors in the layout that have a positive entry in P̂."""
    from openTSNE import TSNE
    from openTSNE.affinity import PrecomputedAffinities

    adata = cluster(make_atlas(30_000, n_types=8, seed=84), copy=True)
    joint = sparse.csr_matrix(adata.obsp["mpssc_P"]).maximum(0).astype(np.float64)
    joint = joint / joint.sum()
    initial_layout = 1e-4 * adata.obsm["X_pca"][:, :2] / adata.obsm["X_pca"][:, 0].std()
    _compare_implementations(
        "t-SNE",
        lambda: optimize_tsne(sparse.csr_array(joint), initial_layout),
        lambda layout: kneighbors_graph(np.asarray(layout), 14).multiply(joint > 0).sum() / (14 * adata.n_obs),
        openTSNE=lambda: TSNE(n_jobs=2).fit(
            affinities=PrecomputedAffinities(joint, False), initialization=initial_layout
        ),
    )


if __name__ == "__main__":
    run_benchmarks(benchmark_principal_components, benchmark_neighbors, benchmark_clustering, benchmark_tsne)
