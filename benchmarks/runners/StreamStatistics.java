import com.yahoo.labs.samoa.instances.Instance;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;
import moa.classifiers.trees.HoeffdingTree;
import moa.options.ClassOption;
import moa.options.OptionHandler;
import moa.streams.ExampleStream;

/** Answers each line "STREAM tab ROWS" with that MOA stream's statistics, as a line of JSON. */
public class StreamStatistics {
    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split("\t");
            var stream = (ExampleStream<?>) ClassOption.cliStringToObject(words[0], ExampleStream.class, null);
            ((OptionHandler) stream).prepareForUse();
            System.out.println(measure(stream, Integer.parseInt(words[1])));
        }
    }

    static String measure(ExampleStream<?> stream, int rows) {
        var tree = new HoeffdingTree();
        tree.prepareForUse();
        tree.setModelContext(stream.getHeader());
        int width = stream.getHeader().numAttributes() - 1, right = 0;
        int[] classes = new int[stream.getHeader().numClasses()];
        double[] low = new double[width], high = new double[width];
        double[] sum = new double[width], squares = new double[width];
        Arrays.fill(low, Double.MAX_VALUE);
        Arrays.fill(high, -Double.MAX_VALUE);
        for (int row = 0; row < rows; row++) {
            Instance instance = (Instance) stream.nextInstance().getData();
            classes[(int) instance.classValue()]++;
            for (int column = 0; column < width; column++) {
                double value = instance.value(column);
                low[column] = Math.min(low[column], value);
                high[column] = Math.max(high[column], value);
                sum[column] += value;
                squares[column] += value * value;
            }
            if (tree.correctlyClassifies(instance)) right++;
            tree.trainOnInstance(instance);
        }
        return String.format(
                "{\"right\": %d, \"classes\": %s, \"low\": %s, \"high\": %s, \"sum\": %s, \"squares\": %s}",
                right, Arrays.toString(classes), Arrays.toString(low), Arrays.toString(high),
                Arrays.toString(sum), Arrays.toString(squares));
    }
}
