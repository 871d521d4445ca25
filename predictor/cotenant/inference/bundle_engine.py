"""An engine together with the bundle that it was built from."""

from cotenant.bundles.folder import Bundle
from cotenant.gpus.catalog import Catalog
from cotenant.inference.engine import DEFAULT_CACHE_SIZE, Engine, networks_of
from cotenant.inference.estimator import Preparer
from cotenant.inference.models import Models


class BundleEngine(Engine):
    models: Models

    def __init__(
        self,
        bundle: Bundle,
        models: Models,
        catalog: Catalog,
        *,
        cache_size: int = DEFAULT_CACHE_SIZE,
        preparer: Preparer | None = None,
    ) -> None:
        self.bundle = bundle
        self.version = bundle.card.version
        self._preparer = preparer or Preparer()
        super().__init__(
            *networks_of(bundle),
            bundle.calibration,
            models,
            catalog,
            cache_size=cache_size,
            preparer=self._preparer,
        )

    def successor(self, bundle: Bundle) -> "BundleEngine":
        """An engine for another bundle. It keeps what was derived from the graphs, which is the slow part."""
        models = self.models.with_local(bundle.local_graphs)
        return BundleEngine(
            bundle, models, self.catalog, cache_size=self.profiles.capacity, preparer=self._preparer
        )
